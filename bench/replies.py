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

#: The first sentences have 6 to 33 characters.
CHINESE_REPLIES = (
    "去火车站最快的办法是穿过公园再过一座桥。走路大概需要十分钟。如果下雨，路口有一趟公交车直接开到大门口。需要的话我可以发一张地图给你。",
    "听起来真不错。我可以帮你整理几家靠近海边的旅馆。你更想住在商店附近，还是找一个安静的地方让孩子们在外面玩？两个地方坐火车都很方便。",
    "在家里做面包的时候，最重要的是让面团在温暖的地方有足够的时间发酵。一般一个小时就够了。等它变成原来的两倍大，就可以放进烤箱了。",
    "您的订单今天早上已经从仓库发出了。预计这个周末之前就能送到，快递员快到的时候您会收到短信。还有什么可以帮您的吗？",
    "我看了一下你下周的日程，大家都有空的时间只有星期四下午。要不要我把小会议室订下来？我还可以把上次的会议记录发给大家。",
    "可以，这个汤能冷冻保存。先让它凉下来，盒子里不要装得太满。这样能放很长时间，不过土豆可能会变软。想喝的时候用小火慢慢加热就好。",
    "大多数室内植物怕的不是缺水，而是浇水太多。等表面的土干了再浇，而且一次要浇透。到了冬天，它们需要的水比你想象的还要少。",
    "想要睡得好，白天就要开始准备。尽量每天在同一个时间休息，把手机放到别的房间。卧室凉快一点也会有帮助。坚持几个星期就能看到效果。",
    "天空是蓝色的，因为空气更容易散射蓝色的光。傍晚的时候阳光要走更远的路，大部分蓝光在路上就消失了。所以我们看到的是温暖的红色。",
    "我找到答案了。这家博物馆每天上午开门，周五晚上也可以参观。提前在网上买票会便宜一些，儿童可以免费进入。花园要到春天才开放。",
    "如果重新启动以后打印机还是连不上，请检查它和电脑是不是在同一个网络里。很多家庭有两个名字差不多的网络。要是还不行，我们可以试试用数据线。",
    "学习一门语言主要靠的是习惯。每天坚持一小会儿，比每周上一次很长的课更有用。先从最常用的词开始，而且一定要大声说出来。",
    "长途旅行有很多省钱的办法，最简单的就是早一点出发。早班火车的票价往往只有平时的一半。你也可以自己带上午饭和水。这些小事加起来能省不少钱。",
    "当然可以，我来帮你。请告诉我这封信是写给谁的，你希望对方做些什么。我先写一个初稿，然后我们再一起修改不合适的地方。",
    "明天早上有小雨，下午天气就会转好。到了晚上风也会变小，很适合出去散步。记得带一件厚外套，天黑以后会比较冷。",
    "很抱歉听说你的航班晚点了，还错过了重要的会议。你也许可以要求航空公司赔偿一部分损失。请保留好机票和所有的发票。我可以帮你写申请。",
    "跑步坚持一个月以后就会轻松很多。在那之前速度要慢，最好能一边跑一边聊天。一双合适的鞋比其他装备都重要。如果身体哪里疼，就马上停下来。",
    "这两个套餐的主要区别是，大的那个可以和家人一起使用。其他内容完全一样。你随时都可以更换，我们只按照实际使用的天数收费。",
    "感谢您的耐心等待，我已经查过您的账户了。这笔款项昨天已经到账，您不需要再做任何操作。收据很快就会发到您的邮箱。",
)
