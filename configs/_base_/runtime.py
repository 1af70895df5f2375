default_scope = "adaptpoint"
runner_type = "adaptpoint.AdaptPointRunner"
randomness = dict(seed=0)

default_hooks = dict(
    runtime_info=dict(type="LossWatchHook"),
    record=dict(type="RunRecordHook"),
    finishing=dict(type="FinishingHook"),
    logger=dict(type="LoggerHook", interval=50),
    checkpoint=dict(type="SafeCheckpointHook", interval=1, max_keep_ckpts=3),
)
log_processor = dict(mean_pattern="loss|time|^masked|^deform")

# The benchmarks have no validation split, so the last epoch counts.
test_cfg = dict(type="RobustnessLoop", corrupted_root=None, protocol="full", baseline=None)
tta_model = dict(type="VotingTTA", views=12)  # for --tta
