# Two layers of GRUs, as in Baidu's LAC, for a large corpus. The data gives the types of span.
version: 2
embed_size: 128
hidden_units: [128, 128]
dropout: 0.2
