"""`vog train` as a Ray job:

    ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/train.py \\
        vognet-ddp --data s3://BUCKET/stores/gt5 --out s3://BUCKET/runs/first --workers 8
"""

import sys

from vog.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
