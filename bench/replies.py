"""Typical replies of a chat model, written by a model for these benchmarks.

Each has two to four sentences. The first sentences have 3 to 25 words, one of each length, in mixed order.
They hold no digits or markup, so that every system under test has the same words to say.
"""

REPLIES = (
    "The quickest way to the station is through the park and over the bridge. It takes about ten minutes on "
    "foot. If it starts to rain, there is a bus from the corner that stops right outside the main entrance. "
    "Let me know if you would like me to send you a map.",
    "That sounds lovely. I can put together a short list of places to stay near the beach. Would you rather "
    "be close to the shops, or somewhere quiet where the children can play outside? Both are easy to reach "
    "by train.",
    "When you bake bread at home, the most important thing is to give the dough enough time to rise in a "
    "warm and quiet place. An hour is usually enough. You will know that it is ready when it has doubled in "
    "size. After that, it can go straight into a hot oven.",
    "Your order left our warehouse early this morning. It should reach you by the end of the week, and you "
    "will get a message when the driver is close. Is there anything else that I can help you with?",
    "I looked through your calendar for next week, and the only free afternoon that everyone shares is on "
    "Thursday. Shall I book the small meeting room for an hour? I can also send the notes from last time.",
    "Yes, you can freeze it. Let the soup cool down first, and leave a little room at the top of the box. "
    "It will keep for about three months, although the potatoes may turn a bit soft. Just warm it up slowly "
    "when you want it.",
    "Most house plants suffer more from too much water than from too little, so wait until the top of the "
    "soil feels dry. Then water them well and let the pot drain. In winter they need even less than you "
    "might think.",
    "A good night of sleep starts long before you lie down. Try to keep the same hours every day, and put "
    "your phone in another room. A cool, dark bedroom helps as well. Give the new habit a few weeks.",
    "The sky looks blue because the air scatters blue light much more strongly than red. At sunset the "
    "light travels a longer way, so most of the blue is lost before it reaches you. That leaves the warm "
    "orange glow. The same thing happens at dawn.",
    "I found the answer. The museum opens at nine and stays open late on Fridays. Tickets are cheaper if "
    "you buy them in advance, and children can visit for free. The garden is closed until spring.",
    "If the printer still refuses to connect after a restart, check that it is using the same network as "
    "your computer. Many homes have two networks with almost the same name. You can see which one it uses "
    "on the small screen. If that does not work, we can try a cable.",
    "Learning a language is mostly a matter of habit. A quarter of an hour every day will take you further "
    "than a long lesson once a week. Start with the words that you need most, and say them out loud.",
    "There are several ways to save money on a long trip, and the easiest is to travel early. Trains are "
    "often half the price before the morning rush. You could also bring your own lunch and a bottle of "
    "water. Small things like that add up quickly.",
    "Of course, I can help you. Tell me who the letter is for and what you would like them to do. I will "
    "write a first version, and then we can change anything that does not sound like you.",
    "Before you paint the walls, wash them with warm water, fill any small holes, and cover the floor with "
    "an old sheet or two. Begin with the edges and the corners. Two thin coats will always look better than "
    "a single thick one. Leave a window open while they dry.",
    "Tomorrow will begin with light rain, but the afternoon should be dry. The wind will drop by the "
    "evening, so it could be a good night for a walk. Take a warm coat, because it gets cold after dark.",
    "I am sorry to hear that your flight was late and that you missed the meeting. You may be able to get "
    "some of your money back. Keep your ticket and any receipts, and write to the airline within a month. I "
    "can help you with the letter.",
    "Running gets easier after the first month. Until then, go slowly enough that you could hold a "
    "conversation, and rest every other day. Good shoes matter more than any other piece of equipment. Stop "
    "if anything starts to hurt.",
    "The main difference between the two plans is that the larger lets you share your account with the rest "
    "of the family. Everything else is the same. You can switch between them at any time, and we will only "
    "charge you for the days you use.",
    "Bees find their way home by watching the sun closely. They can even tell each other where the best "
    "flowers are by dancing inside the hive. Scientists needed many years to understand what the movements "
    "mean. There is still a great deal that we do not know.",
    "You could start the story with the storm, since that is where everything really begins to change. The "
    "reader will want to know who is knocking at the door. Save the history of the family for the second "
    "chapter.",
    "Thank you for waiting while I checked the details of your new account. The payment went through "
    "yesterday, so there is nothing more for you to do. A copy of the receipt is on its way to you now.",
    "A simple way to keep your passwords safe is to let a program remember them, so each one is different. "
    "Then you only need to learn one long phrase. Choose something that is easy to picture but hard for "
    "anyone else to guess.",
)
