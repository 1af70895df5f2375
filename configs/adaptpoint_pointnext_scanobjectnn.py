# The AdaptPoint paper's main result: PointNeXt-S on ScanObjectNN, trained with a learned imitator.
_base_ = [
    "_base_/datasets/scanobjectnn.py",  # the loaders, the preprocessing and the metric
    "_base_/models/pointnext.py",  # `model`
    "_base_/methods/adaptpoint.py",  # `method`: the imitator, the discriminator and their rates
    "_base_/schedules/adamw_250e.py",  # the model's `optim_wrapper` and `param_scheduler`
    "_base_/runtime.py",  # hooks and scoring
]

# The fourth channel is each point's height.
model = dict(backbone=dict(in_channels=4), head=dict(num_classes=15, smoothing=0.3))

# Masked points stay at the origin, and the dataset's resampling drops most of them.
method = dict(pile=True)
