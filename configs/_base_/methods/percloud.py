# AdaptPoint with a target that can be reached: each cloud's own unsmoothed loss, times β.
_base_ = "adaptpoint.py"

method = dict(per_cloud_feedback=True)
