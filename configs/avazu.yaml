# Avazu's click log. Every column holds ids, even those that look like numbers; `id` is a row number.
version: 2
arch: deepfm
embed_size: 16
hidden_units: [128, 64, 32]
schema:
  labels: [click]
  features:
  - {name: hour, kind: id}
  - {name: C1, kind: id}
  - {name: banner_pos, kind: id}
  - {name: site_id, kind: id}
  - {name: site_domain, kind: id}
  - {name: site_category, kind: id}
  - {name: app_id, kind: id}
  - {name: app_domain, kind: id}
  - {name: app_category, kind: id}
  - {name: device_id, kind: id}
  - {name: device_ip, kind: id}
  - {name: device_model, kind: id}
  - {name: device_type, kind: id}
  - {name: device_conn_type, kind: id}
  - {name: C14, kind: id}
  - {name: C15, kind: id}
  - {name: C16, kind: id}
  - {name: C17, kind: id}
  - {name: C18, kind: id}
  - {name: C19, kind: id}
  - {name: C20, kind: id}
  - {name: C21, kind: id}
