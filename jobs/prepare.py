"""`vog data` as a Ray job:

    ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/prepare.py \\
        synth s3://BUCKET/stores/synth
"""

import sys

from vog.cli import main

if __name__ == "__main__":
    main(["data", *sys.argv[1:]])
