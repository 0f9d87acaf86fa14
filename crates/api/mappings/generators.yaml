# For providers whose resources exist in their state alone.
config:
  tenants: {}
resources:
  "*":
    repeatable: true
deletion:
  "*": {holdsData: false}
