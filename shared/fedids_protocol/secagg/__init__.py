"""Secure aggregation: the coordinator learns the total of the sites' answers, and no single answer.

The scheme is pairwise additive masking, as in Bonawitz et al., "Practical Secure Aggregation for Privacy-Preserving
Machine Learning" (2017), without that paper's self-masks and secret sharing. This folder holds all of it:

- `fixed_point` turns each array of an answer into integers modulo 2**32 or 2**64, where addition is exact.
- `masking` hides those integers at a site, and adds up the replies at the coordinator.
- `iblt` encodes a set of byte strings as an array, so that names and tree structures can travel in a sum too.

One round, at site i whose encoded answer is x_i:

1. The cohort is sorted by name into a ring. The neighbours N(i) are the 4 sites on either side.
2. For each neighbour j, s_ij is the X25519 secret of the two sites' long-term mask keys.
3. k_ij = HKDF-SHA256(s_ij, info = "fedids mask 1" + SHA-256(the request's bytes)).
4. m_ij is the key stream of AES-256 in counter mode under k_ij, from a zero counter.
5. The site sends x_i + sum(m_ij for j in N(i) if j > i) - sum(m_ij for j in N(i) if j < i).

Each m_ij is added once and subtracted once, so the replies add up to the sum of all x_i. Every site also answers 1 in
a last 64-bit word, and any total but the cohort's size shows that the masks did not cancel.

It rests on these assumptions:

- The coordinator is honest but curious. It chooses the queries, and nothing here limits what a total reveals.
- The public keys are the peers' own. They come from the roster, which the federation's authority signs and each site
  pins. An authority that admits sites of its own can surround a site with them.
- At least one of a site's neighbours does not collude with the coordinator. More exactly, a coalition learns the total
  of each group of honest sites that it cuts off from the rest of the ring.
- No key stream masks two answers. The key depends on the whole request, which names a random run, the attempt, the
  round and the cohort. A site records that triple before it replies, and refuses it afterwards.

It does not give:

- Recovery from a dropout. A round that lacks one reply cannot be unmasked, and the training goes on with a smaller
  cohort. `fedids_server.training` and the site's service keep the two cohorts' totals from being comparable.
- Integrity. The check word catches missing replies and wrong keys. A site can still add any values that it likes.
- Forward secrecy. Whoever later steals a site's mask key can unmask that site's recorded replies.
"""
