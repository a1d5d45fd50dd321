# A matcher. Whatever is left out is learned from the records.
sources: [crm, billing]
active: true
schedule: "0 2 * * *"
