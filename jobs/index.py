"""`vog index` as a Ray job:

    ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/index.py \\
        s3://BUCKET/videos --out s3://BUCKET/indexes/mine
"""

import sys

from vog.cli import main

if __name__ == "__main__":
    main(["index", *sys.argv[1:]])
