"""python -m benchmarks.serving [crowd] [alone] [arrow] [redis] [overload] [beside] [start] [remember]

It needs wrk and redis-server, and installs the peers on its first run. The load comes from the same machine.
"""

import resource
import sys

from benchmarks.serving import events, load, own, peers

PARTS = {
    part.__name__: part
    for part in (
        peers.crowd,
        peers.alone,
        own.arrow,
        own.redis,
        own.overload,
        own.beside,
        own.start,
        events.remember,
    )
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(__doc__)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    load.train()
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
