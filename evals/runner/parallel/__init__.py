"""Running jobs and shards in other processes, through Hydra's launchers."""
