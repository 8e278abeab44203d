"""Learning where each video's audience looks, while serving it.

A replica turns posts into looks, counts each session once (`seen`), and publishes what it has
learned as numbered lessons (`journal`). Every replica adds every lesson to the maps that it has
cached, but saves only its own (`archive`), along with their number. A map is therefore always the
archive plus the lessons that it does not hold yet, and no failure can count a look twice.
"""
