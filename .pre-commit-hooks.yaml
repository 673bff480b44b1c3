- id: contracts-lint
  name: contracts lint
  description: Validates the contracts folder.
  entry: contracts lint
  args: [contracts]
  language: python
  pass_filenames: false
  files: \.(ya?ml|json)$

- id: contracts-gate
  name: contracts gate
  description: Refuses a change that would break a published contract.
  entry: contracts gate
  args: [--base, origin/main]
  language: python
  pass_filenames: false
  # pre-commit does not count a deleted file as a changed one.
  always_run: true
