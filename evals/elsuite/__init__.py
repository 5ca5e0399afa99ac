"""Each template at the class path that configs name, as a class that can be subclassed."""
