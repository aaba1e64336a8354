# The paper's tuned recipe for both faults together (Table 1). It equals the one for underexposed frames.
base: paper-under
