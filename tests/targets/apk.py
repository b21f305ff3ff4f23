"""Builds the demo's APK as Gradle would, with Debian's tools in place of the Android SDK."""

import os
import re
import subprocess
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.java import QUICK_START, Java
from support.tools import require_tool

from mslite.lite.builder.java import Jdk

ROOT = Path(__file__).parents[2]
APP = ROOT / "android_demo/app"
ANDROID = "{http://schemas.android.com/apk/res/android}"
FRAMEWORK = Path("/usr/share/android-framework-res/framework-res.apk")
PROGUARD, GUAVA = Path("/usr/share/java/proguard.jar"), Path("/usr/share/java/guava.jar")
DX = ROOT / "build/dx/usr/share/java/com.android.tools.build.builder.jar"
# Of Java 8, as the start of a class's name.
NOT_IN_ANDROID_7 = "java/nio/file/", "java/time/", "java/util/Base64", "java/awt/", "javax/imageio/"


def run(*command):
    command = [require_tool(command[0]), *map(str, command[1:])]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def require_file(path):
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f".ci/run installs {path.name}")
    return path


def setting(name):
    return re.search(rf"{name} \+?= (.*)", (APP / "build.gradle").read_text())[1].strip("'[]")


def platform_classes(folder):
    text = Path(__file__).with_name("android").joinpath("platform.txt").read_text()
    sources = []
    for source in text.split("\n\n")[1:]:
        sources.append(folder / (re.search(r"(?:class|interface) (\w+)", source)[1] + ".java"))
        sources[-1].write_text(source.replace("{}", "{ throw new Error(); }"))
    return Java((), folder).compile(folder / "platform", *sources).classpath[0]


def java_classes(folder):
    """The declarations of Java 8 that the JDK keeps, less what Android 7 lacks."""
    with (
        zipfile.ZipFile(Jdk.find().home / "lib/ct.sym") as releases,
        zipfile.ZipFile(path := folder / "java.jar", "w") as jar,
    ):
        for entry in releases.namelist():
            found = re.fullmatch(r"\w*8\w*/java\.base/(.*)\.sig", entry)
            if found and not found[1].startswith(NOT_IN_ANDROID_7):
                content = releases.read(entry)
                jar.writestr(f"{found[1]}.class", content[:7] + bytes([52]) + content[8:])
    return path


def shrink(folder, aar, classes, libraries, rules):
    """As R8 would, with the AAR's rules. It also turns lambdas into classes, which dx needs."""
    options = ["-injars", f"{classes}{os.pathsep}{aar / 'classes.jar'}", "-target", "1.7"]
    options += "-libraryjars", os.pathsep.join(map(str, [java_classes(folder), *libraries]))
    options += "-include", aar / "proguard.txt", "-include", rules, "-dontnote"
    options += "-optimizationpasses", "2", "-outjars", folder / "shrunk.jar"
    run("java", *QUICK_START, "-cp", require_file(PROGUARD), "proguard.ProGuard", *options)
    return folder / "shrunk.jar"


def link_resources(folder, assets):
    manifest = ElementTree.parse(APP / "src/main/AndroidManifest.xml")
    manifest.getroot().set("package", setting("namespace"))
    manifest.find("application").set(f"{ANDROID}extractNativeLibs", "false")
    manifest.write(folder / "AndroidManifest.xml", "utf-8")
    run("aapt2", "compile", "--dir", APP / "src/main/res", "-o", folder / "res.zip")
    options = ["-I", require_file(FRAMEWORK), "--manifest", folder / "AndroidManifest.xml"]
    options += "--min-sdk-version", setting("minSdk"), "--target-sdk-version", setting("targetSdk")
    options += "--version-code", setting("versionCode"), "-A", assets
    options += (word for x in re.findall(r"\w+", setting("noCompress")) for word in ("-0", f".{x}"))
    options += "--java", folder / "generated", "--proguard", folder / "rules.txt"
    run("aapt2", "link", *options, "-o", folder / "plain.apk", folder / "res.zip")
    return folder / "plain.apk"


def sign(folder, apk):
    run("zipalign", "16384", apk, aligned := folder / "aligned.apk")
    store, quickly = folder / "keys.p12", [f"-J{x}" for x in QUICK_START]
    key = "-keyalg", "EC", "-dname", "CN=Test", "-storepass", "android"
    run("keytool", *quickly, "-genkeypair", *key, "-keystore", store)
    key = "--ks", store, "--ks-pass", "pass:android", "--v1-signing-enabled", "false"
    run("apksigner", "sign", *key, "--out", folder / "demo.apk", aligned)
    return folder / "demo.apk"


def build_apk(folder, aar, assets, *more_sources):
    """The APK, and the classes that are in it. Those of `more_sources` keep their `main`."""
    apk, platform = link_resources(folder, assets), platform_classes(folder)
    sources = [*APP.rglob("src/main/**/*.java"), *folder.glob("generated/**/R.java"), *more_sources]
    Java((aar / "classes.jar", platform), folder).compile(folder / "classes", *sources)
    with open(rules := folder / "rules.txt", "a") as file:
        file.write("-keepclasseswithmembers class * { public static void main(...); }")
    jar = shrink(folder, aar, folder / "classes", [platform], rules)
    dx = (
        "-cp",
        f"{require_file(DX)}{os.pathsep}{require_file(GUAVA)}",
        "com.android.dx.command.Main",
    )
    run("java", *QUICK_START, *dx, "--dex", f"--output={folder / 'classes.dex'}", jar)
    with zipfile.ZipFile(apk, "a") as archive:
        archive.write(folder / "classes.dex", "classes.dex", zipfile.ZIP_DEFLATED)
        for library in sorted(aar.glob("jni/*/*.so")):
            archive.write(library, f"lib/{library.parent.name}/{library.name}")
    return sign(folder, apk), jar
