migrationWindowDays: 30
