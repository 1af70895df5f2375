_base_ = ["plain_rpc_modelnet40.py", "_base_/methods/adaptpoint.py"]
