version: 1
schema:
  features:
  - {name: token, kind: id}
  - {name: context, kind: id, vocabulary: token}
