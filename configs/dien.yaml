# The six-column text of DIN and DIEN. The format fixes the schema.
version: 2
format: din
embed_size: 16
hidden_units: [200, 80]
auxiliary_weight: 0.1
