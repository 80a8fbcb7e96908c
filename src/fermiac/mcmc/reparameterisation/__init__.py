"""Learns coordinates in which a hierarchy has no funnel, and runs NUTS in them.

A few *hyperparameters* h set the scales and correlations of the other, *latent* coordinates u.
Given h, those are nearly normal, with a mean m(h) and a sparse precision Q(h) = L Lᵀ. So
z = Lᵀ (u - m) is nearly standard, whatever h is. For independent groups that is the partial
centring of Gorinova, Moore and Hoffman (2020), with the best weight for each group and each h. In
general it is the transport map of Osmundsen, Kleppe and Liesenfeld (2021).

The map is one-to-one and its Jacobian is exact, so a poor fit costs time but biases nothing.
"""
