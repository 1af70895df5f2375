_base_ = ["plain_dgcnn_scanobjectnn.py", "_base_/methods/adaptpoint_scanobjectnn.py"]
