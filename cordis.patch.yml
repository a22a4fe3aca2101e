# What `dsh plugin add` mounts. `--claw` uses another id, because dsh refuses an id that occurs twice.
- insert:
    - id: hnx-claw
      name: hnx-tap/claw
