_base_ = [
    "_base_/datasets/modelnet10.py",
    "_base_/models/rpc.py",
    "_base_/schedules/sgd_slow_250e.py",
    "_base_/runtime.py",
]

model = dict(head=dict(num_classes=10))
