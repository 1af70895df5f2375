# The network of IF-Defense, made small enough to learn the built-in shapes in minutes on a CPU.
_base_ = ["../_base_/datasets/_loaders.py", "../_base_/restorer.py"]

train_dataloader = dict(batch_size=8, dataset=dict(type="SyntheticSolids", per_class=100))
test_dataloader = dict(batch_size=16, dataset=dict(type="SyntheticSolids", per_class=15))
auto_scale_lr = dict(base_batch_size=8)

# The built-in shapes all face one way.
model = dict(type="OccupancyNetwork", resolution=48, blocks=2, filters=16, depth=3, turn=False)
train_cfg = dict(max_epochs=12)
test_evaluator = dict(type="MeanScores")
