# A source. It takes every file that arrives in inbox/crm/.
description: Invented customers, as a CRM exports them.
key: customer_id
