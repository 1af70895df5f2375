_base_ = ["plain_pointnext_folder.py", "_base_/methods/pointaugment.py"]

model = dict(_base_.pop("method_model"), task=_base_.pop("model"))
optim_wrapper = dict(_base_.pop("method_optim_wrapper"), task=_base_.pop("optim_wrapper"))
param_scheduler = dict(_base_.pop("method_param_scheduler"), task=_base_.pop("param_scheduler"))
