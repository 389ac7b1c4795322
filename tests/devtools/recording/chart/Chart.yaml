apiVersion: v2
name: ledger
version: 3.1.0
appVersion: 3.1.0
