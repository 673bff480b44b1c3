migrationWindowDays: 45
signers:
  orders:
    - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFo0ClOUILhBQtf/lRy1z4hfu/DFy3TRbDLPE6sdK5Mt release-key
  analytics:
    - cert-authority,principals="analytics,bi" ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPGq4zi0spoKOUZMg7FLewqwmwsSDwg2vrQq22hOYv8x ca-key
revokedKeys:
  - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDMw2X9OpOTUg0L4iI9gVEd7u9hFz8RyS7uds/rG5MD6 revoked-key
