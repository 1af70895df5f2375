_base_ = "modelnet40.py"

train_dataloader = dict(dataset=dict(type="ModelNet10"))
test_dataloader = dict(dataset=dict(type="ModelNet10"))
when_composed = dict(model=dict(head=dict(num_classes=10)))
