# GitHub runs this only if .github is at the top of the repository.
name: evals
on: pull_request
permissions:
  contents: read
jobs:
  evals:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install -r requirements-evals.txt
      - run: >-
          evals gate --against "origin/$GITHUB_BASE_REF" model=python/toy_bot:answer eval=checks
          eval.args.samples_jsonl=cases.csv eval.args.group_by=topic
          eval.args.system_prompt=prompt.txt
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
