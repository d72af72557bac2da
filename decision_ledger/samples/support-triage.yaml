# Routes the support tickets of an imaginary online shop.
# The tickets in tickets.jsonl and the examples below are synthetic: a language model wrote them.
title: Support triage (sample)
# So that an appeal, or a report for the customer, can still show the ticket.
keepInputDays: 30
attributes:
  channel: [web, email, chat]
  region: [north, south, east, west]
nodes:
  - id: triage
    type: decision
    title: Which team takes this ticket?
    config:
      adapter: local
      question: What does the customer need help with?
      state: /input/text
      threshold: { value: 0.8, adapter: local }
      # The embedded model's confidence is not calibrated. Without this, every ticket would wait for a person.
      allowUncalibrated: true
      belowThreshold: escalate_human
      onAbstain: escalate_human
      # Far more than a busy step needs, so that two hundred tickets are enough to measure the model.
      spotCheckRate: 0.5
      # Each verdict becomes an example, for the adapter `learned`.
      learn: people
      # It is asked too, and measured beside the live model. Nothing acts on its answer.
      shadow: { adapter: learned }
      brake: { maxError: 0.1 }
      rules:
        - { id: possible-fraud, when: 'input.text.contains("I don''t recognise")', escalate: true }
        - { id: special-offer, when: 'input.text.contains("you have been selected")', outcome: other }
      # Each value is a word that customers use, because the keywords adapter looks for it in the text.
      outcomes:
        - value: refund
          description: The customer wants to return an item or get their money back.
          examples:
            - I would like a refund for this order.
            - How do I send this back and get my money back?
            - You received my return, but I have not been refunded.
            - I changed my mind and want to return it.
            - Only part of the price was refunded to me.
        - value: delivery
          description: A parcel is late, lost or misdelivered, or the customer asks about shipping.
          examples:
            - My order has not arrived yet.
            - The tracking number shows no updates.
            - The courier left my package at the wrong address.
            - Can I change the delivery date?
            - How long does shipping take?
          end: true
        - value: payment
          description: A card, charge, invoice or payment method causes a problem.
          examples:
            - My card was declined at checkout.
            - I was charged twice for one purchase.
            - Which payment methods do you accept?
            - The amount on the invoice is wrong.
            - The payment failed, but my bank shows the transaction.
          end: true
        - value: account
          description: The customer needs help with signing in, a password or their profile.
          examples:
            - I cannot log in to my account.
            - The password reset link does not work.
            - How do I change the email address on my profile?
            - Please delete my account and my personal data.
            - The verification code never reaches my phone.
          end: true
        - value: product
          description: A question about a product's size, material, features, care or stock.
          examples:
            - Is the blanket made of cotton, and is it washable?
            - Does this jacket come in a larger size or another colour?
            - How tall and wide is the wooden cabinet?
            - Is the steel saucepan safe to use in the oven?
            - Does the bedside light come with a battery and a cable?
            - Is this bag waterproof and suitable for camping?
          end: true
        # The last outcome is the safest: approving an escalation that has no pick takes it.
        - value: other
          description: Anything else, such as feedback, jobs, press or business proposals.
          examples:
            - Are you hiring at the moment?
            - I am a journalist and would like an interview.
            - We would like to propose a business partnership.
            - Thank you to your team for the great service.
            - Would your company sponsor our charity event?
          end: true

  - id: issue_refund
    type: task
    title: Issue the refund
    config:
      queue: refunds

edges:
  - { from: triage, outcome: refund, to: issue_refund }
