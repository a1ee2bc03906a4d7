# Criteo's click logs. The format fixes the schema: 13 counts, scaled and bucketed, and 26 ids.
version: 2
format: criteo
arch: deepfm
embed_size: 16
hidden_units: [128, 64, 32]
