poolDefaults:
  capacityTypes: [spot]
