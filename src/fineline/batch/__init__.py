"""One task over many photos: on all cores or a Ray cluster, resumable, with a report of what changed.

Start at `fineline.batch.runs.run`. Nothing is imported here, so that workers can start before NumPy has loaded.
"""
