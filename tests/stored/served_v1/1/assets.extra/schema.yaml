version: 1
schema:
  labels: [y]
  features:
  - {name: user, kind: id, admit_probability: 0.99, expire_steps: 9, statistics: 4.0}
