# KuaiRand's log. The labels are the click and then the conversion; the other columns are outcomes.
version: 2
label: is_click,is_like
features: [user_id, video_id, hourmin, tab, duration_ms, author_id, freshness_days, tag]
hidden_units: [128, 64, 32]
