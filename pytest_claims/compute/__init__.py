"""Computing `@seeded` calls: clean processes, their observers, and the scheduler."""
