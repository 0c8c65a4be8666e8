# Applied after user-pairs.yaml from 1,000 pairs, if they show every named rule: see docs/few-shot.md.
linking: false
