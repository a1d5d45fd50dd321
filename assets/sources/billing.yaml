# A source. It takes every file that arrives in inbox/billing/.
description: Invented billing accounts, under other headers than the CRM's.
key: Account No
