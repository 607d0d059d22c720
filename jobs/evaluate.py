"""`vog eval` as a Ray job:

    ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/evaluate.py \\
        s3://BUCKET/runs/first --data s3://BUCKET/stores/gt5 --split test --workers 8
"""

import sys

from vog.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
