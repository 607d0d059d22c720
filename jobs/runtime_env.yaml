# Submit from the checkout's root. The cluster's image holds the dependencies, and this ships the code.
working_dir: .
# Only these folders are uploaded, so .git, .venv, stores, runs and stray secrets never are.
excludes: ["/*", "!/.", "!/vog", "!/configs", "!/jobs", "__pycache__"]
env_vars:
  # Time to save a checkpoint after `ray job stop`. Ray's default is 3 s.
  RAY_JOB_STOP_WAIT_TIME_S: "120"
  # Credentials do not belong here, where Ray would store them with the job. Give them to the nodes.
