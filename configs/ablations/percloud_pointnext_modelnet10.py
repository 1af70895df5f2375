# AdaptPoint with a target that can be reached: each cloud's own unsmoothed loss, times beta.
_base_ = "../adaptpoint_pointnext_modelnet10.py"

model = dict(per_cloud_feedback=True)
