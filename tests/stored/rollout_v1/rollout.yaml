version: 1
labels:
  stable: 3
  canary: 4
canary_share: 0.1
