<?xml version="1.0" encoding="utf-8"?>
<ScrollView xmlns:android="http://schemas.android.com/apk/res/android"
    android:layout_width="match_parent"
    android:layout_height="match_parent"
    android:fitsSystemWindows="true"
    android:keepScreenOn="true">

    <LinearLayout
        android:layout_width="match_parent"
        android:layout_height="wrap_content"
        android:orientation="vertical"
        android:padding="16dp">

        <ImageView
            android:id="@+id/photo"
            android:layout_width="match_parent"
            android:layout_height="240dp"
            android:contentDescription="@string/photo" />

        <TextView
            android:id="@+id/report"
            android:layout_width="match_parent"
            android:layout_height="wrap_content"
            android:minLines="7"
            android:paddingTop="8dp"
            android:textIsSelectable="true"
            android:textSize="16sp" />

        <Button
            android:id="@+id/classify"
            android:layout_width="match_parent"
            android:layout_height="wrap_content"
            android:text="@string/classify" />

        <Button
            android:id="@+id/check"
            android:layout_width="match_parent"
            android:layout_height="wrap_content"
            android:text="@string/check" />

        <Button
            android:id="@+id/teach"
            android:layout_width="match_parent"
            android:layout_height="wrap_content"
            android:text="@string/teach" />

        <Button
            android:id="@+id/join"
            android:layout_width="match_parent"
            android:layout_height="wrap_content"
            android:text="@string/join" />
    </LinearLayout>
</ScrollView>
