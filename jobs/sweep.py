"""`vog sweep` as a Ray job:

    ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/sweep.py \\
        demo-sweep --data s3://BUCKET/stores/synth --out s3://BUCKET/sweeps/first
"""

import sys

from vog.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
