# KuaiRand's log, with a task for each label; the other columns are outcomes.
version: 2
label: is_click,is_like
features: [user_id, video_id, hourmin, tab, duration_ms, author_id, freshness_days, tag]
experts: 4
expert_units: [64, 32]
hidden_units: [32]
