"""Chinese words for a number, given what stands around it."""

import re
from dataclasses import replace

from legato.text.readings.amounts import Amount, is_year_and_month
from legato.text.readings.base import Reading
from legato.text.readings.measures import SUFFIX_CHOICES
from legato.text.readings.numerals import han_cardinal, han_digits, han_number
from legato.text.tape import Choices, Tape, is_han, is_latin, is_wide
from legato.text.vocabulary import table, words

#: Measure words, before which 2 is 两 and digits are a count.
_MEASURES = frozenset(
    "个個只隻条條张張本件位名人次天周週年岁歲点點分秒元块塊毛角斤米里克吨噸升杯瓶碗盘盤份双雙对對"
    "套台臺辆輛架艘间間家所座栋棟层層种種类類项項门門节節篇首部集场場遍趟回倍片颗顆粒根支把朵棵头"
    "頭匹封包盒箱袋页頁行句段步轮輪组組批道口勺滴晚夜声聲下款笔筆枚例处處户戶站局圈成亩畝寸尺餐顿"
    "頓字票度百"
) | words("""小时 小時 星期 公里 公斤 公顷 千米 千克 厘米 毫米 毫升 毫克 平方 立方 英里 英寸 美元 欧元 英镑
    日元 港元 汤匙 茶匙""")
#: The number before these is an ordinal.
_ORDERED = words("年级 年級 月 日 号 號 楼 樓 班 级 級 路 线 線 期 季度 单元 單元 分之")
_SPANS_OF_YEARS = words("年前 年来 年间 年历史 年的历史 年多")
_AFTER_YEARS = words("年 年代 年度 学年 财年 届 级 赛季")
_AFTER_CODES = words("报警 急救 热线 火警 房间 室")
#: Some begin like a measure word or a date: 日本, 米兰.
_TEAMS = words("""中国 国足 日本 韩国 朝鲜 泰国 越南 伊朗 伊拉克 沙特 卡塔尔 澳大利亚 美国 墨西哥
    巴西 阿根廷 乌拉圭 俄罗斯 加拿大 新加坡 印尼 印度 叙利亚 巴林 阿曼 约旦 波兰 瑞士 瑞典 丹麦
    法国 德国 英格兰 西班牙 葡萄牙 意大利 荷兰 比利时 克罗地亚 摩洛哥 男足 女足 男篮 女篮 男排 女排 皇马 巴萨
    曼联 曼城 利物浦 阿森纳 切尔西 拜仁 米兰 国米 尤文 巴黎 里昂 本菲卡 门兴 国安 申花 泰山 湖人 勇士""")
_TEAM_CHOICES = Choices(_TEAMS)
_ROOMS = Choices(words("室 教室 房间 会议室 宿舍"))
_FOLLOWERS = Choices(
    _MEASURES | _ORDERED | _SPANS_OF_YEARS | _AFTER_YEARS | _AFTER_CODES | words("后 後 多 余")
)
_AFTER_SHORT_YEARS = Choices(["年出生", "年生人", *(f"年{month}月" for month in range(1, 13))])
_MONEY = Choices(words("元 块 塊 美元 欧元 英镑 日元 港元 人民币"))
_SCALES = table("hundred=百; thousand=千; million=百万; billion=十亿; trillion=万亿; lakh=十万; crore=千万")
_POLES = words("北纬 南纬 东经 西经")
_POWERS = {"thousand": 3, "million": 6, "billion": 9}

_CODE = re.compile(
    "(?:[拨撥]打?|致[电電]|[电電][话話]|[热熱][线線]|传真|分[机機]|客服|呼叫|[报報]警|[号號码碼]|房[间間]"
    "|[邮郵][编編]|航班|[车車]次|端口|错误|ID|\\d ?[转轉])[是为為：:# ]*$"
)
_ORDER = re.compile(r"(?:第|周|週|星期|[初高大]|[图圖表]|No\.) ?$")
_SCORE = re.compile(r"比分|[赢贏输輸胜勝负負]|战成|领先|落后|[以队] ?$")
_RESULTS = Choices(words("不敌 惜败 憾负 负于 落败 告负 输给 惨败 失利 落后"))
_TIMED = re.compile(
    "(?:[片时時][长長]|用[时時]|耗[时時]|[历歷][时時]|成[绩績]|[纪紀记記][录錄]|配速|完[赛賽]|全[长長]|跑[了出进])[^，。]{0,6}$"
)
_DATED = re.compile(
    "(?:时间|日期|截[止至]|安排在|定[于在]|假期|放假|活动|有效期|[生成]立?于|档期)[^，。]{0,3}$"
)
_AFTER_DATES = Choices(words("期间 放假 假期 当天 至今"))
_AFTER_DAYS = Choices(words("发货 之前 截止 上线 开售 开始 当天 出发"))
_MONTH, _DAY = "(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_SHORT_DATE = re.compile(
    rf"(?P<year>(?:19|20)\d\d)\.(?P<month>{_MONTH})|(?P<early_month>{_MONTH})[-./](?P<late_year>(?:19|20)\d\d)"
    rf"|{_MONTH}[-./]{_DAY}|{_MONTH}[./]{_DAY}-{_MONTH}[./]{_DAY}"
)
_DOTS = re.compile("[0-9·]{0,8}")
_DOTTED_DATE = re.compile(rf"·({_MONTH})·({_DAY})$")
#: Said digit by digit when they stand alone, as slang.
_SLANG = re.compile("6{3,}|23{2,}|5{3,}|1314|886")
_RATIO = re.compile(r"比[例分率值]|配比|按照? ?$|以 ?$")
_COLD = re.compile("[温溫]|最低|降[至到]")
_NAMED_NUMBERS = words("985 211 996 618 520 315 12306 12315 12345 10086 10010")
_EMERGENCY = words("110 119 120 122 911")


def _count(amount: Amount, counts: bool) -> str:
    whole, decimals = amount.whole, amount.decimals.rstrip("0") if amount.currency else amount.decimals
    scale = _SCALES.get(amount.scale, amount.scale)
    if amount.scale in _POWERS and len(decimals) <= (power := _POWERS[amount.scale]) and not amount.fraction:
        whole, decimals, scale = str(int(whole + decimals.ljust(power, "0"))), "", ""
    said = "两" if whole == "2" and not decimals and (counts or scale) else han_number(whole, decimals)
    if amount.fraction:
        top, bottom = amount.fraction
        said = f"{han_number(whole)}又" * bool(whole) + f"{han_cardinal(bottom)}分之{han_cardinal(top)}"
    return said + scale + "多" * amount.plus


class Chinese:
    """Words for the number that starts at `index`."""

    language = "zh"

    def __init__(self, prose: Tape, index: int) -> None:
        self._prose = prose
        self._behind = prose.before(index, 16)

    def amount(self, amount: Amount) -> Reading:
        prose, follower = self._prose, self._follower(amount.end)
        if not amount.unit and prose.at(amount.end) == "w" and not is_latin(prose.at(amount.end + 1)):
            plus = prose.at(amount.end + 1) == "+"  # Online shorthand for 万: `10w+`.
            amount = replace(amount, scale="万", plus=plus, end=amount.end + 1 + plus)
        if amount.is_bare and (said := self._bare(amount, follower)):
            return Reading(amount.end, said)
        if prose.is_in("x×", amount.end) and is_wide(prose.at(prose.after_space(amount.end + 1))):
            return Reading(amount.end + 1, _count(amount, counts=True) + "倍")
        if follower in ("元", "块", "塊"):
            amount = replace(amount, decimals=amount.decimals.rstrip("0"))
        return Reading(amount.end, self._measured(amount, follower))

    def range(self, first: Amount, second: Amount) -> Reading:
        follower, end = self._follower(second.end), second.end
        if first.is_bare and second.is_bare:
            if is_year_and_month(first, second):
                return Reading(end, f"{han_digits(first.whole)}年{han_cardinal(int(second.whole))}月")
            if _is_year(first.whole, follower or "年") and len(second.whole) in (2, 4):
                return Reading(end, f"{han_digits(first.whole)}到{han_digits(second.whole)}")
            if len(first.whole) < 3 <= len(second.whole) and self._prose.longest(_ROOMS, end):
                return Reading(end, f"{han_number(first.whole)}杠{han_digits(second.whole, '幺')}")
            if follower not in _MEASURES | _ORDERED and self._is_score(first, second):
                return Reading(end, f"{han_number(first.whole)}比{han_number(second.whole)}")
        if second.unit and second.unit.chinese.endswith("分之"):
            first = replace(first, unit=second.unit)
            return Reading(end, f"{self._measured(first, '')}到{self._measured(second, '')}")
        cold = second.unit.chinese[-1] if second.unit else follower
        if (first.currency, first.unit) == (second.currency, second.unit):
            first = replace(first, currency=None, unit=None, per=None)
        counted = cold if cold == "度" else "个" if second.unit or second.currency else follower
        return Reading(end, f"{self._measured(first, counted)}到{self._measured(second, follower)}")

    def difference(self, first: Amount, second: Amount) -> str:
        return f"{self._measured(first, '')}减{self._measured(second, '')}"

    def date(self, year: str, month: int, day: int) -> str:
        return f"{han_digits(year)}年" * bool(year) + f"{han_cardinal(month)}月{han_cardinal(day)}日"

    def short_date(self, index: int, figures: str) -> Reading | None:
        """A date with no year or no day, such as `03-15`, `5.1-5.5` or `2008.08`."""
        prose, figures = self._prose, figures.rstrip(".:：")
        end = index + len(figures)
        if (
            len(figures) == 4
            and prose.at(end) == "·"
            and (found := _DOTTED_DATE.match(prose.run(_DOTS, end)))
        ):
            return Reading(end + found.end(), self.date(figures, int(found[1]), int(found[2])))
        if figures.isdigit() or not (found := _SHORT_DATE.fullmatch(figures)):
            return None
        follower = self._follower(end)
        if (follower and follower not in ("日", "号")) or prose.longest(
            SUFFIX_CHOICES, prose.after_space(end)
        ):
            return None
        dated = bool(_DATED.search(self._behind) or follower or prose.longest(_AFTER_DATES, end))
        if year := found["year"] or found["late_year"]:
            month = found["month"] or found["early_month"]
            sure = dated or not self._behind.strip() or (found["late_year"] and month[0] == "0")
            return Reading(end, f"{han_digits(year)}年{han_cardinal(int(month))}月") if sure else None
        days = [self.date("", int(month), int(day)) for month, day in re.findall(r"(\d+)[-./](\d+)", figures)]
        padded = figures[0] == "0" and len(figures) > 4
        padded = padded or ("/" in figures and bool(self._prose.longest(_AFTER_DAYS, end)))
        if not padded and not (dated and (len(days) > 1 or follower or "日期" in self._behind)):
            return None
        return Reading(end, "到".join(days).removesuffix("日" * bool(follower)))

    def duration(self, hours: str, minutes: str, seconds: str, decimals: str) -> str:
        said = ("两" if hours == "2" else han_number(hours)) + "小时" if hours != "0" else ""
        said += ("两" if minutes == "2" else han_number(minutes)) + "分" if minutes != "0" else ""
        return said + (
            han_number(seconds, decimals) + "秒"
            if seconds != "0" or decimals or not said
            else "钟" * (said[-1] == "分")
        )

    def time(self, hour: int, minute: int, second: int, half: str) -> str:
        said = (
            "" if re.search("[午晚早晨]", self._behind[-3:]) else {"AM": "上午", "PM": "下午", "": ""}[half]
        )
        said += ("两" if hour == 2 else han_cardinal(hour)) + "点"
        if half == "PM" and hour > 12:
            said = said.removeprefix("下午")
        if minute or second:
            said += "零" * (0 < minute < 10) + han_cardinal(minute) + "分"
        return said + f"{han_cardinal(second)}秒" * bool(second)

    def after_time(self, reading: Reading) -> Reading:
        """Do not say 点 or 分 twice."""
        if self._prose.is_in("点點", reading.end) or (
            self._prose.has("分", reading.end) and reading.spoken[-1] == "分"
        ):
            return Reading(reading.end + 1, reading.spoken)
        return reading

    def phone(self, groups: list[str], international: bool) -> str:
        return "加" * international + "，".join(han_digits(group, "幺") for group in groups)

    def dotted(self, parts: list[str]) -> str:
        return "点".join(han_digits(part) if len(parts) == 4 else han_number(part) for part in parts)

    def ratio(self, parts: list[str]) -> str:
        return "比".join(han_number(*part.split(".")) for part in parts)

    def series(self, parts: list[str]) -> str:
        return (
            "".join(map(han_number, parts))
            if all(len(part) == 1 for part in parts)
            else "、".join(map(han_number, parts))
        )

    def slashed(self, parts: list[str], end: int) -> str:
        """Words for numbers with slashes between them, or "" for a fraction."""
        if len(parts) == 2 and _is_year(parts[0], "年") and len(parts[1]) < 3 and 0 < int(parts[1]) < 13:
            return f"{han_digits(parts[0])}年{han_cardinal(int(parts[1]))}月"
        if _NAMED_NUMBERS.issuperset(parts):
            return "、".join(han_digits(part, "幺") for part in parts)
        if len(parts) > 2 or (len(parts[0]) > 1 and int(parts[0]) > int(parts[1])):
            return "、".join(map(han_number, parts))
        return ""

    def label(self, figures: str, end: int) -> Reading:
        is_round = len(figures) < 3 or figures[1:] == "00"
        return Reading(end, han_number(figures) if is_round else han_digits(figures))

    def expects_phone(self) -> bool:
        return bool(_CODE.search(self._behind) and not re.search(r"\d ?[号號]$", self._behind))

    def expects_digit_groups(self) -> bool:
        return self.expects_phone()

    def expects_duration(self, hours: str | None, minutes: str, end: int) -> bool:
        return int(hours or 0) > 24 or bool(_TIMED.search(self._behind))

    def expects_ratio(self, end: int) -> bool:
        start = self._prose.after_space(end)
        return bool(_RATIO.search(self._behind[-8:])) or self._prose.has("的比", start)

    def expects_date(self, first: str, second: str, end: int) -> bool:
        return "0" in (first[0], second[0]) or bool(
            re.search("(?:日期|截止|截至)[是为到：: ]*$", self._behind)
        )

    def _is_score(self, first: Amount, second: Amount) -> bool:
        prose, start = self._prose, self._prose.after_space(second.end)
        if int(first.whole) >= int(second.whole) or _SCORE.search(self._behind):
            return True
        if prose.longest(_RESULTS, start) or prose.longest(_TEAM_CHOICES, start):
            return True
        return self._behind.rstrip().endswith(tuple(_TEAMS)) and not is_han(prose.at(start))

    def _bare(self, amount: Amount, follower: str) -> str:
        """Words for digits that are not a count, or ""."""
        figures = amount.whole
        era = len(figures) > 2 and follower[:1] == "年" and self._behind.endswith(("公元", "公元前"))
        if (
            era
            or _is_year(figures, follower)
            or (follower in ("后", "後") and len(figures) == 2 and figures[1] in "05")
        ):
            return han_digits(figures)
        if len(figures) == 2 and figures[0] == "0" and follower[:1] in ("月", "日", "号", "號", "点", "时"):
            return han_number(figures[1])
        if len(figures) == 2 and self._prose.longest(_AFTER_SHORT_YEARS, amount.end):
            return han_digits(figures)
        if len(figures) == 2 and re.search(r"\d·$", self._behind):
            return han_digits(figures, "幺")  # A day known by its date: `5·12`.
        if figures == "2" and self._behind.endswith(("点", "點")):
            return "二"
        if len(figures) == 2 and not follower and re.search(r"(?<!\d)[12]米$", self._behind):
            return han_digits(figures)
        if len(figures) < 3 or follower in _MEASURES or follower in ("多", "余"):
            return ""
        dialled = figures in _EMERGENCY and "打" in self._behind[-12:]
        if dialled or self.expects_phone() or figures in _NAMED_NUMBERS or follower in _AFTER_CODES:
            return han_digits(figures, "幺")
        serial = len(figures) > 8 and not figures.endswith("000") and not self._behind.endswith("第")
        bracketed = self._behind.endswith(("（", "(")) and self._prose.is_in("）).", amount.end)
        slang = _SLANG.fullmatch(figures) and self._behind[-1:] in " ，。！？了啊\n" and not follower
        serial = (
            serial or bool(slang) or (len(figures) == 6 and (bracketed or self._prose.has(".S", amount.end)))
        )
        model = len(figures) == 4 and re.search("[A-Z]{2} $", self._behind)
        year = len(figures) == 4 and "1900" < figures < "2100" and figures != "2000"
        return han_digits(figures) if serial or model or year else ""

    def _measured(self, amount: Amount, follower: str) -> str:
        measure = amount.currency or amount.unit
        name = measure.chinese if measure else ""
        counted = name or follower in _MEASURES or follower in _SPANS_OF_YEARS
        counts = bool(counted) and not _ORDER.search(self._behind)
        cold = (
            name.endswith("氏度") or follower == "度" or (name == "度" and bool(_COLD.search(self._behind)))
        )
        sign = {"": "", "+": "正", "±": "正负"}.get(amount.sign, "零下" if cold else "负")
        if sign == "零下" and self._behind.endswith("零下"):
            sign = ""
        if name in _POLES:
            said = f"{name}{_count(amount, counts=False)}度"
        elif name.endswith("分之"):
            said = sign + name + _count(amount, counts=False)
        elif amount.currency and self._prose.longest(_MONEY, self._prose.after_space(amount.end)):
            said = sign + _count(amount, counts=True)
        else:
            said = (
                sign + _count(amount, counts and not cold) + (f" {name}" if name.isascii() and name else name)
            )
        return f"{said}每{amount.per.chinese}" if amount.per else said

    def _follower(self, end: int) -> str:
        start = self._prose.after_space(end)
        follower = self._prose.longest(_FOLLOWERS, start)
        plays = follower and self._behind.rstrip().endswith((*_TEAMS, "队"))
        return "" if plays and self._prose.longest(_TEAM_CHOICES, start) else follower


def _is_year(figures: str, follower: str) -> bool:
    if len(figures) != 4 or not "1000" <= figures < "2200":
        return False
    if follower in _SPANS_OF_YEARS:
        return not figures.endswith("00")
    return follower in _AFTER_YEARS and figures != "1000"
