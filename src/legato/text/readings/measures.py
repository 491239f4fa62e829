"""Currencies and units, with their names in English and Chinese."""

from typing import NamedTuple

from legato.text.tape import Choices
from legato.text.vocabulary import table, words


class Measure(NamedTuple):
    one: str
    many: str
    chinese: str
    #: The name of a hundredth of the currency, such as "cent", if prices are said with it.
    cent: str = ""


def _measures(text: str) -> dict[str, Measure]:
    """Parse `symbols=name,chinese[,cent]`. In a name, `~` is a plural s and `/` separates two forms."""
    measures = {}
    for symbol, value in table(text).items():
        name, *rest = value.split(",")
        one, _, many = name.partition("/")
        measures[symbol] = Measure(one.replace("~", ""), (many or one).replace("~", "s"), *rest)
    return measures


CURRENCIES = _measures("""
    $=dollar~,美元,cent; US$ USD=US dollar~,美元,cent; € EUR=euro~,欧元,cent; £ GBP=pound~,英镑,penny
    ¥=yen,元; JPY JP¥=yen,日元; CNY RMB CN¥=yuan,元; ₹ INR Rs Rs.=rupee~,卢比; ₩ KRW=won,韩元
    ₽ RUB=ruble~,卢布; C$ CA$ CAD=Canadian dollar~,加元,cent; A$ AU$ AUD=Australian dollar~,澳元,cent
    NZ$ NZD=New Zealand dollar~,新西兰元,cent; HK$ HKD=Hong Kong dollar~,港元,cent
    S$ SGD=Singapore dollar~,新加坡元,cent; NT$ TWD=Taiwan dollar~,新台币; R$ BRL=real/reais,雷亚尔
    MX$ MXN=Mexican peso~,墨西哥比索; CHF=Swiss franc~,瑞士法郎; ₺=lira,里拉; ₪ ILS=shekel~,谢克尔
    ₫ VND=dong,越南盾; ฿ THB=baht,泰铢; ₱=peso~,比索; ₴ UAH=hryvnia~,格里夫纳; ₦ NGN=naira,奈拉
    ₿ BTC=bitcoin,比特币; SEK=Swedish krona/Swedish kronor,瑞典克朗
    NOK=Norwegian krone/Norwegian kroner,挪威克朗
    DKK=Danish krone/Danish kroner,丹麦克朗; PLN=zloty,兹罗提; ZAR=rand,兰特; AED=dirham~,迪拉姆
""")

UNITS = _measures("""
    %=percent,百分之; ‰=per mille,千分之; ¢=cent~,美分; ° º=degree~,度
    °C ℃ ºC=degree~ Celsius,摄氏度; °F ℉ ºF=degree~ Fahrenheit,华氏度
    °N=degree~ north,北纬; °S=degree~ south,南纬; °E=degree~ east,东经; °W=degree~ west,西经
    km KM Km=kilometer~,公里; m=meter~,米; cm CM=centimeter~,厘米; mm=millimeter~,毫米; μm=micrometer~,微米
    nm=nanometer~,纳米; mi=mile~,英里; yd yds=yard~,码; ft ′=foot/feet,英尺; in ″=inch/inches,英寸
    km² km2 km^2=square kilometer~,平方公里; m² m2 m^2 ㎡ sqm=square meter~,平方米; ha=hectare~,公顷
    cm² cm2 cm^2=square centimeter~,平方厘米; ft² sqft=square foot/square feet,平方英尺
    mi²=square mile~,平方英里; mm² mm2 mm^2=square millimeter~,平方毫米
    in²=square inch/square inches,平方英寸; km³=cubic kilometer~,立方千米; mm³=cubic millimeter~,立方毫米
    ft³=cubic foot/cubic feet,立方英尺; m³ m3 m^3=cubic meter~,立方米; cm³ cm3 cm^3=cubic centimeter~,立方厘米
    kg KG Kg kgs ㎏=kilogram~,千克; g=gram~,克; mg=milligram~,毫克; μg mcg=microgram~,微克; t=ton~,吨
    lb lbs=pound~,磅; oz=ounce~,盎司; L l=liter~,升; mL ml ML=milliliter~,毫升; dL dl=deciliter~,分升
    gal=gallon~,加仑; qt=quart~,夸脱; tsp=teaspoon~,茶匙; tbsp Tbsp=tablespoon~,汤匙
    h hr hrs=hour~,小时; min mins=minute~,分钟; s sec secs=second~,秒; ms=millisecond~,毫秒
    μs=microsecond~,微秒; ns=nanosecond~,纳秒; yr yrs=year~,年; mo mos=month~,个月; wk wks=week~,周
    s² s^2=second~ squared,二次方秒; mph MPH=mile~ per hour,英里每小时; kph kmh=kilometer~ per hour,公里每小时
    mpg=mile~ per gallon,英里每加仑; rpm RPM=revolution~ per minute,转每分钟
    bpm BPM=beat~ per minute,次每分钟
    fps FPS=frame~ per second,帧每秒; ppm=part~ per million,ppm; px=pixel~,像素; pts=point~,分
    KB kB kb=kilobyte~,KB; MB mb=megabyte~,MB; GB gb=gigabyte~,GB; TB tb=terabyte~,TB; PB=petabyte~,PB
    KiB=kibibyte~,KiB; MiB=mebibyte~,MiB; GiB=gibibyte~,GiB; Mb=megabit~,兆比特; Gb=gigabit~,吉比特
    kbps Kbps=kilobit~ per second,千比特每秒; Mbps mbps=megabit~ per second,兆比特每秒
    Gbps=gigabit~ per second,吉比特每秒; MP=megapixel~,MP
    Hz=hertz,赫兹; kHz=kilohertz,千赫兹; MHz=megahertz,兆赫兹; GHz=gigahertz,吉赫兹; dB=decibel~,分贝
    W=watt~,瓦; kW=kilowatt~,千瓦; MW=megawatt~,兆瓦; GW=gigawatt~,吉瓦; Wh=watt hour~,瓦时
    kWh=kilowatt hour~,千瓦时; MWh=megawatt hour~,兆瓦时; V=volt~,伏; kV=kilovolt~,千伏; mV=millivolt~,毫伏
    mA=milliamp~,毫安; mAh=milliamp hour~,毫安时; Ω Ω=ohm~,欧姆; kΩ=kilohm~,千欧; hp=horsepower,马力
    kJ=kilojoule~,千焦; cal=calorie~,卡路里; kcal=kilocalorie~,千卡; Nm=newton meter~,牛米
    Pa=pascal~,帕; kPa=kilopascal~,千帕; hPa=hectopascal~,百帕; MPa=megapascal~,兆帕; atm=atmosphere~,个大气压
    mmHg=millimeter~ of mercury,毫米汞柱; mol=mole~,摩尔; mmol=millimole~,毫摩尔; ★ ⭐=star~,星
    μmol umol=micromole~,微摩尔; nmol=nanomole~,纳摩尔; mM=millimolar,毫摩尔每升; μM=micromolar,微摩尔每升
    ng=nanogram~,纳克; pg=picogram~,皮克; ug=microgram~,微克; μL μl uL=microliter~,微升
    IU=international unit~,国际单位; mIU=milli international unit~,毫国际单位; mEq=milliequivalent~,毫当量
    N=newton~,牛; kN=kilonewton~,千牛; J=joule~,焦; MJ=megajoule~,兆焦; eV=electron volt~,电子伏
    mW=milliwatt~,毫瓦; Ah=amp hour~,安时; μF=microfarad~,微法; MΩ=megohm~,兆欧; GWh=gigawatt hour~,吉瓦时
    TWh=terawatt hour~,太瓦时; psi=P.S.I,磅每平方英寸; pp=percentage point~,个百分点
    bp bps=basis point~,个基点
""")
UNITS |= {"° C": UNITS["°C"], "° F": UNITS["°F"], "fl oz": Measure("fluid ounce", "fluid ounces", "液盎司")}
UNITS |= dict.fromkeys(("sq ft", "sq. ft"), UNITS["sqft"]) | {"sq km": UNITS["km²"], "sq mi": UNITS["mi²"]}
ARC_MINUTE = Measure("minute", "minutes", "分")

#: What may follow a slash, as in `$5/month`.
PER = UNITS | _measures("""
    hour=hour,小时; d day=day,天; week=week,周; mo month=month,月; y year=year,年; minute=minute,分钟
    second=second,秒; night=night,晚; person=person,人; user=user,用户; dose=dose,剂; share=share,股
""")

SCALES = {name: name for name in words("hundred thousand million billion trillion")} | table("""k K=thousand
    m M MM mn mil Million=million; b B bn Bn Billion=billion; T tn Trillion=trillion; lakh=lakh; crore=crore
    千=千; 万 萬=万; 十万=十万; 百万=百万; 千万=千万; 亿 億=亿; 万亿=万亿; 多万=多万; 多亿=多亿""")

CURRENCY_CHOICES = Choices(CURRENCIES)
#: The symbols that may follow a number. `Rs` and the like only come before one.
SUFFIX_CHOICES = Choices([*UNITS, *(symbol for symbol in CURRENCIES if symbol.isupper() or len(symbol) == 1)])
PER_CHOICES = Choices(PER)
SCALE_CHOICES = Choices(SCALES)
