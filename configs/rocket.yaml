# For `zoo din` or `zoo deepctr`: a tower of 16 units is served, and the larger one only teaches it.
version: 2
hidden_units: [200, 80]
light_units: [16]
hint_weight: 0.03
