"""Every player holds a socket, on the service's side and on the load generator's."""

import sys


def allow_many_sockets() -> None:
    """The usual allowance of open files is 1,024, and a process may raise its own."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
