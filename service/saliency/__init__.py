"""A worker's side of saliency: a cache of what is stored, and the counts that it adds.

Workers never talk to each other. Each saves its counts about once a second, and rereads what has
changed in the stretches of video that its own viewers are watching.
"""

# The live page's videos. Their viewers are a mouse and a script, so they have a database of their
# own that goes with the process, and they are neither scored nor recorded.
DEMO_VIDEOS = frozenset({"foreview-demo", "foreview-demo-simulated"})
